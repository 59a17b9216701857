"""Join the predicted lists with the ground truth, and find the rank of each ground truth item."""
