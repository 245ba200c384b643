"""The `review` page: a local server, on which a person checks and corrects the glosses of a results file."""
