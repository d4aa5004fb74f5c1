"""Image classification: networks grown or fine-tuned within a budget."""
