FIGURES = ("deterministic_return", "sampled_return", "mean_return", "success_rate", "solved_at")
