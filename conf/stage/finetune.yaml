# Both stages, then tune them end to end; kept only if validation improves.
name: finetune
