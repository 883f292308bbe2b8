"""Files, bundles, compression, rotation and following: paths in, text out."""
