"""What other libraries need of a loader. Hugging Face's Trainer goes through Accelerate, and needs nothing more."""
