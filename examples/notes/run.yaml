# Tidies a folder of notes. The worker writes an index by itself; deleting a draft waits for you.
#
#     steward run examples/notes/run.yaml

relationship_id: notes
principal_id: owner
steward_identity: steward
standing_authority:
  allowed_without_confirmation: [read, list, write]
  always_confirm: [delete]
---
resource_id: repo
kind: directory
path: ./project
---
participant_id: worker
kind: tool
capabilities: [editing]
command: [python3, worker.py]
---
intent_id: intent-1
principal_statement: Tidy up the notes.
---
goal_contract_id: goal-1
intent_id: intent-1
goal: The notes folder has an index and no drafts.
success_criteria: [index.md lists every note, no draft is left]
risk_level: low
---
authority_grant_id: auth-index
allowed_actions: [read, list, write]
resource_scope: [repo/notes]
---
work_order_id: work-index
goal_contract_id: goal-1
assigned_to: worker
task: Write the index.
success_criteria: [index.md lists every note]
authority_grant_id: auth-index
---
authority_grant_id: auth-drafts
allowed_actions: [list, delete]
resource_scope: [repo/notes]
---
work_order_id: work-drafts
goal_contract_id: goal-1
assigned_to: worker
task: Remove the drafts.
success_criteria: [no draft is left]
authority_grant_id: auth-drafts
dependencies: [work-index]
