"""Settings, tasks, augmentation, each method's learner, and the loop."""
