//! Lays one line of the Java driver's JSON out over several. `mongezium/codec/indenting.py` is the reference.

/// `quoted` says that the text is written as one JSON string, and stays one.
pub fn indented(text: &[u8], quoted: bool) -> Vec<u8> {
    let mut out = Vec::with_capacity(2 * text.len());
    let new_line = |out: &mut Vec<u8>, depth: usize| {
        out.extend_from_slice(if quoted { b"\\n" } else { b"\n" });
        out.resize(out.len() + 2 * depth, b' ');
    };
    let (mut at, mut copied, mut depth) = (usize::from(quoted), 0, 0_usize);
    while let Some(&byte) = text.get(at) {
        at += 1;
        match (byte, text.get(at)) {
            (b'"', _) if !quoted => at = past_string(text, at, quoted),
            (b'\\', Some(b'"')) if quoted => at = past_string(text, at + 1, quoted),
            (b'{', Some(b'}')) | (b'[', Some(b']')) => at += 1,
            (b'{' | b'[', _) | (b',', Some(b' ')) => {
                out.extend_from_slice(&text[copied..at]);
                depth += usize::from(byte != b',');
                at += usize::from(byte == b',');
                copied = at;
                new_line(&mut out, depth);
            }
            (b'}' | b']', _) => {
                out.extend_from_slice(&text[copied..at - 1]);
                depth = depth.saturating_sub(1);
                copied = at - 1;
                new_line(&mut out, depth);
            }
            _ => {}
        }
    }
    out.extend_from_slice(&text[copied..]);
    out
}

/// From just inside a string to just after it.
fn past_string(text: &[u8], mut at: usize, quoted: bool) -> usize {
    let mut escaped = false;
    while let Some(plain) =
        text.get(at..).and_then(|rest| rest.iter().position(|&byte| byte == b'"' || byte == b'\\'))
    {
        escaped &= plain == 0;
        // The outer string has a backslash before each of the inner one's quotes and backslashes.
        at += plain + usize::from(quoted);
        match text.get(at) {
            Some(b'"') if !escaped => return at + 1,
            found => escaped = !escaped && found == Some(&b'\\'),
        }
        at += 1;
    }
    text.len()
}
