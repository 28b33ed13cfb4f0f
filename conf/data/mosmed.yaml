# MosMed's studies, at any depth under root.
kind: mosmed
root: ${oc.env:SLICESTACK_DATA,null}
default_task: covid_vs_none
size: 224
depth: 64
window: auto
crop: true
