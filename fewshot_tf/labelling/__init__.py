"""From a heap of unlabelled pictures to a classifier: what to label next, and the page to label it on."""
