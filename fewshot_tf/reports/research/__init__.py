"""Tables, figures and pages that compare runs on episodes."""
