"""One runner that scores any task, and its reports."""
