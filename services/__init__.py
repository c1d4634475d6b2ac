"""The maths: arrays in, arrays out. No HTTP and no store."""
