rule prepare_data:
    """Download, generate or read the data, and store it as arrays under work/data/."""
    input:
        draft=context.get_checked_draft,
    output:
        "work/results/{key}/data.json",
    log:
        "work/results/{key}/logs/prepare_data.log",
    localrule: True
    params:
        command=context.get_command,
    shell:
        "{params.command} prepare_data {input.draft} {output} >{log} 2>&1"


rule plan:
    """Check the study against the prepared data, and derive the key of each bank."""
    input:
        draft="work/results/{key}/draft.json",
        data=rules.prepare_data.output,
    output:
        "work/results/{key}/plan.json",
    log:
        "work/results/{key}/logs/plan.log",
    localrule: True
    params:
        command=context.get_command,
    shell:
        "{params.command} plan {input.draft} {input.data} {output} >{log} 2>&1"
