"""Training DeepSSIM++: images, pairs and their targets, the loop, and the thresholds. Nothing here imports Ray."""
