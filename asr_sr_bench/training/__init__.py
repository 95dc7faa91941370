"""Training a speaker model, and fine-tuning a recogniser."""
