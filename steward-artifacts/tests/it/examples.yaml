# One of each artifact, with every key set.
relationship_id: rel-bakery
principal_id: owner@bakery
steward_identity: steward
status: paused
purpose: [Keep the shop's site and stock in order]
interaction_preferences:
  default_summary_depth: detailed
  surface_parallel_sessions: always
  interrupt_policy: on_request
standing_authority:
  allowed_without_confirmation: [read, list]
  always_confirm: [purchase]
  resource_scope: [site, shop]
  rules:
    - forbid: ["*"]
      resources: ["*.pem"]
  budget: {cost: 900}
  charges: {purchase: {cost: amount, orders: 1}}
  delegation_depth: 0
  expires_at: 2031-03-01T00:00:00Z
action_classes: {spend_money: [subscribe]}
memory_policy:
  allowed_scopes: [project]
  human_review_for_identity_or_value_changes: false
inspection:
  participant_provenance_visible: false
  delegation_log_available: true
  export_supported: false
  bypass_supported: true
work_policy:
  risk_floor: medium
  max_parallel: 2
  exclusive_writes: false
  max_attempts: 1
  retry_backoff: 1s
  on_failure: [reassign, partial]
  max_revisions: 0
  max_suborders: 5
  attempt_timeout: 1h 30m
  approval_ttl: 2h
  card_max_age: 1m
  lease: 5s
  independent_verifiers: true
  key_ttl: 12h
  retention: 20h
---
participant_id: buyer
kind: workflow
capabilities: [ordering]
limitations: [weekdays_only]
context_modes: [isolated]
profile: {model: small, effort: low}
binding: buyer-session
delivery: [queue, steer]
seats: [clerk, miller]
quorum: 2
resume: replay
tools: [catalogue]
cost_class: low
latency_class: batch
independence_group: scripts
health: degraded
last_verified_at: 2031-02-01T08:00:00.250Z
command: [python3, buyer.py]
env: [LANG]
credentials: {SHOP_TOKEN: "env:SHOP_TOKEN"}
readable: [prices]
writable: [cache]
network: true
confinement: none
limits: {memory_mb: 512, processes: 20, disk_mb: 100}
---
resource_id: shop
kind: directory
capabilities: [purchase]
owner: owner@bakery
access_scope: bakery
mutation_risk: high
credential_ref: "env:SHOP_TOKEN"
health: unknown
last_verified_at: 2031-02-01T08:00:00Z
path: ./shop
command: [shop-server]
repeatable: [git fetch]
env: [TZ]
credentials: {KEY: "env:SHOP_KEY"}
readable: [catalogue]
writable: [orders]
network: true
confinement: none
cache: [thumbnails]
limits: {memory_mb: 32768, processes: 100, disk_mb: 1000}
---
intent_id: intent-flour
principal_statement: "  we're LOW on flour,\nsort it out  "
interpreted_goal: Order a week of flour.
assumptions: [The usual mill]
clarifications: [Rye as well]
status: understood
---
goal_contract_id: goal-flour
intent_id: intent-flour
question: Which mill?
goal: A week of flour is on order.
success_criteria: [An order is confirmed]
constraints: [Delivery by Friday]
non_goals: [Changing recipes]
decision_owner: the owner
risk_level: medium
time_horizon: one week
evidence_set: [shop/stock.csv]
unknowns: [Weekend demand]
budget: {max_rounds: 2, max_time: 45m, max_cost: 300, max_tokens: 20000}
---
authority_grant_id: auth-flour
granted_by: steward
derived_from: rel-bakery
goal_contract_id: goal-flour
allowed_actions: [read]
forbidden_actions: [delete]
resource_scope: [shop]
rules:
  - confirm: [purchase]
    resources: [shop/mill]
    where:
      amount: {min: 0.5, max: 250.0}
      sacks: {above: 0.0, below: 40.0}
      grain: [wheat, "rye*"]
      express: false
expires_at: 2031-02-07T18:00:00Z
revocable: true
budget: {calls: 20, cost: 250}
delegation_depth: 1
delegate_only: true
---
work_order_id: work-flour
goal_contract_id: goal-flour
assigned_to: buyer
task: Order the flour.
context_refs: [shop/stock.csv]
success_criteria: [An order is confirmed]
non_goals: [Yeast]
dependencies: [work-count]
authority_grant_id: auth-flour
budget: {time: 20m, cost: 250}
status: in_progress
report_to: steward
capabilities: [ordering]
independent_of: [work-count]
risk_level: low
verifier: clerk
verifier_grant_id: auth-clerk
checks: [make test]
checks_in: shop
---
event_id: progress-1
work_order_id: work-flour
participant_id: buyer
status: blocked
summary: The mill's list is out of date.
evidence_refs: [act-3]
needs: [a_current_price_list]
---
result_id: result-flour
work_order_id: work-flour
producer: buyer
status: partial
claims: [Wheat is ordered]
evidence_refs: [act-5]
artifacts: [shop/orders/17]
uncertainties: [The day of delivery]
unresolved_dissent: [The clerk would have ordered less]
verification:
  - {criterion: An order is confirmed, finding: not-met, note: No rye, verifier: clerk}
---
escalation_id: esc-rye
goal_contract_id: goal-flour
reason: value_choice_required
question: Wait for rye, or use another mill?
options: [wait, switch]
tradeoffs: [Switching costs more]
recommended_default: wait
deadline: 2031-02-03T12:00:00Z
---
decision_id: decision-mill
goal_contract_id: goal-flour
selected_path: switch
decision: Buy rye from the second mill.
grounded_in: [act-5]
incorporated: [view-1]
rejected: [{artifact: view-2, reason: Too slow}]
unresolved_dissent: [Quality is untested]
actions: [Order two sacks]
stop_loss_conditions: [The price doubles]
reversal_signals: [Loaves fail]
confidence_scheme: probability
confidence: 0.7
decision_owner: the owner
---
goal_status: blocked
completed: [work-count]
in_progress: [{work_order_id: work-flour, attempt: 2}]
blocked: []
decisions_needed: [esc-rye]
material_risks: [No rye on Saturday]
participant_details: available_on_request
next_checkpoint: When the mill answers
spending: {cost: 120}
