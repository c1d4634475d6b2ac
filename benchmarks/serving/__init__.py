"""Every endpoint through real HTTP, beside its floor and beside MLServer and BentoML."""
