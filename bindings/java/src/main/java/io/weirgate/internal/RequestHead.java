package io.weirgate.internal;

import java.util.List;
import java.util.Map;

/**
 * An HTTP request, as far as the policy {@link Needs} it. What it does not need is null.
 *
 * @param target the path and query, still percent-encoded
 * @param headers a flat list: name, value, name, value
 * @param user the signed-in user, or null; a {@code user} among the attributes wins
 */
public record RequestHead(String method, String target, String peer, List<String> headers, String user,
        Map<String, ?> attributes) {
}
