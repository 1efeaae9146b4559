"""The pretrained networks and the blocks that heads share."""
