# The data's own task: covid_vs_none for MosMed and the phantom, else as_labelled.
name: ${data.default_task}
positive: null
