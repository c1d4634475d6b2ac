"""Free and occupied space from range scans, in 2D or 3D."""
