sweep: configs/reference.yaml
keep: true
columns: {battle: [final, rise], others: [final, rise, steps]}
