package io.weirgate.spring;

import io.weirgate.internal.Gate;
import io.weirgate.internal.Header;
import io.weirgate.internal.Outcome;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.springframework.http.HttpHeaders;
import org.springframework.http.MediaType;

/** Takes a request through a gate, for the filter and the annotations alike. Each of the beans may be null. */
record Doorkeeper(ProxySetting proxies, RateLimitAttributes attributes, RateLimitSkip skip, RefusalHandler refusals) {
    /**
     * Decides, writes the headers, and either answers a refusal or waits for the request's turn.
     *
     * @return null if the request is skipped, or has already passed this gate
     */
    Visit admit(Gate gate, HttpServletRequest request, HttpServletResponse response) throws IOException {
        Visit earlier = Visit.of(request);
        if (earlier != null && earlier.to(gate) != null || skip != null && skip.skips(request)) {
            return null;
        }
        Map<String, ?> given = attributes == null || !gate.enabled() ? null : attributes.of(request);
        Outcome outcome = gate.admit(new RequestReader(request, given == null ? Map.of() : given, proxies.isOpen()));
        Visit visit = Visit.record(request, gate, earlier, outcome);
        writeHeaders(visit, earlier == null, response);
        if (!visit.allowed()) {
            refuse(visit, request, response);
        } else if (outcome.decision().delayMs() > 0) {
            waitForTurn(visit);
        }
        return visit;
    }

    private static void writeHeaders(Visit visit, boolean first, HttpServletResponse response) {
        for (Header header : visit.headers()) {
            if (!HttpHeaders.ACCESS_CONTROL_EXPOSE_HEADERS.equals(header.name())) {
                response.setHeader(header.name(), header.value());
            } else if (first || !response.getHeaders(header.name()).contains(header.value())) {
                // The application may expose headers of its own.
                response.addHeader(header.name(), header.value());
            }
        }
    }

    private void refuse(Visit visit, HttpServletRequest request, HttpServletResponse response) throws IOException {
        Ending.abandon(visit);
        if (response.isCommitted()) {
            return;
        }
        response.setStatus(visit.outcome().decision().status());
        if (refusals != null) {
            refusals.refuse(request, response, visit.decision());
            return;
        }
        byte[] body = visit.outcome().body().getBytes(StandardCharsets.UTF_8);
        response.setContentType(MediaType.APPLICATION_PROBLEM_JSON_VALUE);
        response.setContentLength(body.length);
        response.getOutputStream().write(body);
    }

    /** Sleeps: to go on in an asynchronous dispatch would bypass the later filters that run once for each request. */
    private static void waitForTurn(Visit visit) throws InterruptedIOException {
        try {
            Thread.sleep(visit.outcome().decision().delayMs());
        } catch (InterruptedException interrupted) {
            Ending.abandon(visit);
            Thread.currentThread().interrupt();
            throw new InterruptedIOException("interrupted while waiting in a rate limit's queue");
        }
    }
}
