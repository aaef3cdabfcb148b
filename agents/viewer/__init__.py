"""Episodes as pictures: played (episodes), drawn (frame, heatmap), and shown in a window or recorded (screens)."""
