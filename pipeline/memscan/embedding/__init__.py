"""Image and region descriptors: the backbone, its head, training and explanation."""
