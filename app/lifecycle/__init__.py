"""What happens to a model of any kind: settings, uploads, fits and versions. Every function blocks."""
