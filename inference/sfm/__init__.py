"""Structure from motion: from tracks to a camera for every frame, in an upright world."""
