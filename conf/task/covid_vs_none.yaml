# CT-0 against CT-1 to CT-4.
name: covid_vs_none
