//! Times one shape on the file store, after one run to warm up: `durable SHAPE DIRECTORY`.

use std::path::Path;

use steward_benches::Shape;
use steward_core::Failure;
use steward_fs_store::FsStore;

fn main() -> Result<(), Failure> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [shape, directory] = arguments.as_slice() else {
        return Err("usage: durable chain|fanout|many DIRECTORY".into());
    };
    let shape: Shape = shape.parse()?;
    let run = |name: &str| {
        let store = FsStore::open(Path::new(directory), &name.parse()?)?;
        futures::executor::block_on(shape.run(store, name))
    };
    run("warm-up")?;
    println!("{}", serde_json::to_string(&run("timed")?)?);
    Ok(())
}
