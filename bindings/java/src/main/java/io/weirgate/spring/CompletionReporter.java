package io.weirgate.spring;

import io.weirgate.internal.Hold;
import io.weirgate.internal.HttpDecision;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;

/** Tells the engine how a request ended, if it holds a slot or its outcome counts. */
final class CompletionReporter implements AsyncListener {
    private static final String SIGN_IN_FAILED = CompletionReporter.class.getName() + ".signInFailed";

    private final Hold hold;
    private final HttpServletRequest request;
    private final HttpServletResponse response;
    private volatile boolean threw;

    /** Sizes are reported only for a {@link CountingRequest} and a {@link CountingResponse}. */
    CompletionReporter(Hold hold, HttpServletRequest request, HttpServletResponse response) {
        this.hold = hold;
        this.request = request;
        this.response = response;
    }

    /** Frees the slots of a request that will not be handled. */
    static void abandon(HttpDecision decided) {
        if (decided.hold() != null) {
            decided.hold().finish(Hold.UNKNOWN, Hold.UNKNOWN, Hold.UNKNOWN);
        }
    }

    /** Makes the request count as a 401. A form answers a wrong password with a redirect, as it does a right one. */
    static void signInFailed(ServletRequest request) {
        request.setAttribute(SIGN_IN_FAILED, true);
    }

    /** To be called when the handler has returned or thrown. An asynchronous response ends later. */
    void afterHandler(boolean failed) {
        threw = failed;
        if (request.isAsyncStarted()) {
            request.getAsyncContext().addListener(this);
        } else {
            finish();
        }
    }

    private void finish() {
        int status = threw ? HttpServletResponse.SC_INTERNAL_SERVER_ERROR : response.getStatus();
        hold.finish(
                request.getAttribute(SIGN_IN_FAILED) != null ? HttpServletResponse.SC_UNAUTHORIZED : status,
                request instanceof CountingRequest counted ? counted.bytes() : Hold.UNKNOWN,
                response instanceof CountingResponse counted ? counted.bytes() : Hold.UNKNOWN);
    }

    @Override
    public void onComplete(AsyncEvent event) {
        finish();
    }

    @Override
    public void onStartAsync(AsyncEvent event) {
        event.getAsyncContext().addListener(this);
    }

    @Override
    public void onTimeout(AsyncEvent event) {
        // Completion follows.
    }

    @Override
    public void onError(AsyncEvent event) {
        // Completion follows.
    }
}
