//! Sleeps, and works with files.

use std::fs::{self, OpenOptions};
use std::io::{Result, Seek, SeekFrom, Write};
use std::time::{Duration, Instant};

fn main() -> Result<()> {
    let (start, pause) = (Instant::now(), Duration::from_millis(50));
    std::thread::sleep(pause);
    println!("slept: {}", start.elapsed() >= pause);

    let text = fs::read_to_string("in.txt")?;
    fs::create_dir_all("a/b")?;
    fs::write("a/b/loud.txt", text.to_uppercase())?;
    writeln!(OpenOptions::new().append(true).open("in.txt")?, "{:.3}", text.len() as f64 / 7.0)?;
    let mut file = OpenOptions::new().write(true).open("a/b/loud.txt")?;
    file.seek(SeekFrom::End(-3))?;
    file.write_all(b"longer")?;
    fs::copy("in.txt", "a/copy.txt")?;
    let mut entries = fs::read_dir("a")?.collect::<Result<Vec<_>>>()?;
    entries.sort_by_key(|entry| entry.path());
    for entry in entries {
        println!("{:?} {}", entry.path(), entry.metadata()?.is_dir());
    }
    println!("{:?} {:?}", fs::remove_dir("a"), fs::read("../secret").map_err(|it| it.kind()));
    fs::remove_file("missing")
}
