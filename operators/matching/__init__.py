"""What comparing two signatures needs: time functions, warping and copy detection."""
