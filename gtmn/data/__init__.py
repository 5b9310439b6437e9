"""From corpus files to training batches."""
