package admin

func (h *handler) activityRoutes() map[string]methods { return map[string]methods{} }
