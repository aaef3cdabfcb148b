"""Models learned from labelled data, and the networks that every part of the project shares."""
