"""Records into files and pictures. Nothing here sees a network."""
