# CT-0 against CT-2.
name: moderate_vs_none
