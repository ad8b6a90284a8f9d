//! Accountable delegation among AI agents: the engine, the gate and the handles.
