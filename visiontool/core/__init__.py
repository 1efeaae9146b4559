"""What every layer needs. Nothing here imports torch or OpenVINO."""
