"""Scores the causes that `ulpscope.check` names on kinds of porting bugs that public trackers have seen."""
