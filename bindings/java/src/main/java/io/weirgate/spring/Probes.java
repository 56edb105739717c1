package io.weirgate.spring;

import jakarta.servlet.http.HttpServletRequest;
import java.util.List;
import java.util.regex.Pattern;

/**
 * The paths of Actuator's health endpoint. A probe that got 429 would take a healthy instance out of service.
 *
 * @param paths each is relative to the context path, and stands for the health groups below it too
 */
record Probes(List<String> paths) {
    static final Probes NONE = new Probes(List.of());
    /** No dots, escapes or parameters, by which a path that starts as a probe's could lead elsewhere. */
    private static final Pattern BELOW = Pattern.compile("|/[\\w/-]*");

    boolean covers(HttpServletRequest request) {
        if (paths.isEmpty()) {
            return false;
        }
        HttpServletRequest sent = RequestReader.unwrap(request);
        String uri = sent.getRequestURI();
        int start = sent.getContextPath().length();
        for (String path : paths) {
            if (uri.startsWith(path, start) && BELOW.matcher(uri.substring(start + path.length())).matches()) {
                return true;
            }
        }
        return false;
    }
}
