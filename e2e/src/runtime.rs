//! The one async runtime of a test process. It also carries the simulated nodes.

use std::sync::LazyLock;

use tokio::runtime::Runtime;

pub fn block_on<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a tokio runtime"));
    RUNTIME.block_on(future)
}
