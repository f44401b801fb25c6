"""The exported model: training, verification, ranking and pair scoring."""
