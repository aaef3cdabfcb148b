"""Episodes as pictures: played (episodes), drawn (frame), and shown in a window or recorded (screens)."""
