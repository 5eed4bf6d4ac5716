"""FAISS shards over the reference, and what is made of their answers."""
