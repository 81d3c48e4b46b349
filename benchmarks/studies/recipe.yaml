sweep: configs/sweep_recipe.yaml
columns: [steps, cpu_seconds, final]
