"""From scores to what a learner is paid: scaling, weight, and the form of the task's own reward."""
