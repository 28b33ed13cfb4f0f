# CT-0 against CT-1.
name: mild_vs_none
