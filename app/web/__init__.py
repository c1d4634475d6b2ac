"""How a request reaches a handler and a reply gets back: access, routing, bodies, errors and documentation."""
