"""Running a study: its parameters, jobs, results folder, and the check of a rerun."""
