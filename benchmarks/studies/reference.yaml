sweep: configs/reference.yaml
keep: true
columns: [final, steps, cpu_seconds]
