# One rule per stage, one job per task. The only declared output is a stamp, because Snakemake
# deletes outputs before each attempt, and checkpoints must survive that.
for stage in grid.stages:

    rule:
        name:
            stage.name
        input:
            ancient(stage.needs),
        output:
            stamp=stage.stamp,
        log:
            stage.log,
        wildcard_constraints:
            execution="[0-9a-f]+-[0-9a-f]+",
        priority: stage.priority
        retries: 0
        conda:
            "../envs/commands.yaml"
        threads: stage.threads
        resources:
            **stage.site_resources(),
            gpu=stage.gpus,
            gpu_share=stage.gpu_share,
            mem_mb=stage.mem_mb,
            runtime=stage.minutes,
        params:
            runner=grid.runner,
            task=stage.task,
            folder=stage.folder,
        message:
            "{params.task}"
        shell:
            "exec {params.runner} {params.folder:q}"
