"""What judges share with auditing and training: their stored forms, and word overlap."""
